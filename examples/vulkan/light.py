"""Calls all that is light below the sky one boat, by a compute shader on the borrowed frame.

reeds evaluate RUN --algorithm examples/vulkan/light.py:Light --out results
It needs glslangValidator, to compile the shader.
"""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import vulkan as vk
from vision_msgs.msg import Detection2D, Detection2DArray, ObjectHypothesisWithPose

from reeds_ros.algorithm import AlgorithmNode, Frame, VulkanGpu, VulkanPixels, vulkan_gpu

STORAGE, COMPUTE = vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, vk.VK_PIPELINE_BIND_POINT_COMPUTE
EXTERNAL = 2**32 - 2  # VK_QUEUE_FAMILY_EXTERNAL
BOX_BYTES = 7 * 4


class Light(AlgorithmNode):
    task = "detection_2d"

    def __init__(self, **options: object) -> None:
        super().__init__("light", **options)
        self.create_loaned_subscription("camera", self.on_frame, encoding="mono8", device="vulkan")
        self.boxes = self.create_result_publisher()
        self.shader = Shader(vulkan_gpu())

    def on_frame(self, frame: Frame) -> None:
        left, top, right, bottom = self.shader.run(frame.pixels)
        answer = Detection2DArray(header=frame.header)
        if right > left:
            box = Detection2D(results=[ObjectHypothesisWithPose()])
            box.results[0].hypothesis.class_id = "boat"
            box.bbox.size_x, box.bbox.size_y = right - left, bottom - top
            box.bbox.center.position.x = (left + right) / 2
            box.bbox.center.position.y = (top + bottom) / 2
            answer.detections.append(box)
        self.boxes.publish(answer)


class Shader:
    """Plain Vulkan: a pipeline with two buffers, the frame and the box."""

    def __init__(self, gpu: VulkanGpu) -> None:
        self.gpu, device = gpu, gpu.device
        stage = vk.VK_SHADER_STAGE_COMPUTE_BIT
        bindings = [vk.VkDescriptorSetLayoutBinding(n, STORAGE, 1, stage) for n in range(2)]
        wanted = vk.VkDescriptorSetLayoutCreateInfo(pBindings=bindings)
        layouts = [vk.vkCreateDescriptorSetLayout(device, wanted, None)]
        wanted = vk.VkPipelineLayoutCreateInfo(pSetLayouts=layouts)
        self.layout = vk.vkCreatePipelineLayout(device, wanted, None)
        code = compiled(Path(__file__).with_name("light.comp"))
        wanted = vk.VkShaderModuleCreateInfo(codeSize=len(code), pCode=code)
        module = vk.vkCreateShaderModule(device, wanted, None)
        shader = vk.VkPipelineShaderStageCreateInfo(stage=stage, module=module, pName="main")
        wanted = vk.VkComputePipelineCreateInfo(stage=shader, layout=self.layout)
        self.pipelines = vk.vkCreateComputePipelines(device, vk.VK_NULL_HANDLE, 1, wanted, None)
        sizes = [vk.VkDescriptorPoolSize(STORAGE, 2)]
        wanted = vk.VkDescriptorPoolCreateInfo(maxSets=1, pPoolSizes=sizes)
        pool = vk.vkCreateDescriptorPool(device, wanted, None)
        wanted = vk.VkDescriptorSetAllocateInfo(descriptorPool=pool, pSetLayouts=layouts)
        self.sets = vk.vkAllocateDescriptorSets(device, wanted)
        again = vk.VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT
        wanted = vk.VkCommandPoolCreateInfo(flags=again, queueFamilyIndex=gpu.queue_family)
        pool = vk.vkCreateCommandPool(device, wanted, None)
        wanted = vk.VkCommandBufferAllocateInfo(commandPool=pool, commandBufferCount=1)
        self.commands = vk.vkAllocateCommandBuffers(device, wanted)
        self.box = self.bind_box()

    def bind_box(self) -> np.ndarray:
        """In memory that the CPU sees too."""
        device, usage = self.gpu.device, vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
        buffer = vk.vkCreateBuffer(device, vk.VkBufferCreateInfo(size=BOX_BYTES, usage=usage), None)
        needs = vk.vkGetBufferMemoryRequirements(device, buffer)
        offered = vk.vkGetPhysicalDeviceMemoryProperties(self.gpu.physical_device)
        flags = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
        kind = next(
            n
            for n in range(offered.memoryTypeCount)
            if needs.memoryTypeBits >> n & 1
            and offered.memoryTypes[n].propertyFlags & flags == flags
        )
        wanted = vk.VkMemoryAllocateInfo(allocationSize=needs.size, memoryTypeIndex=kind)
        memory = vk.vkAllocateMemory(device, wanted, None)
        vk.vkBindBufferMemory(device, buffer, memory, 0)
        self.bind(1, buffer, BOX_BYTES)
        return np.frombuffer(vk.vkMapMemory(device, memory, 0, BOX_BYTES, 0), np.uint32)

    def bind(self, binding: int, buffer: object, size_bytes: int) -> None:
        write = vk.VkWriteDescriptorSet(
            dstSet=self.sets[0],
            dstBinding=binding,
            descriptorCount=1,
            descriptorType=STORAGE,
            pBufferInfo=[vk.VkDescriptorBufferInfo(buffer, 0, size_bytes)],
        )
        vk.vkUpdateDescriptorSets(self.gpu.device, 1, [write], 0, None)

    def run(self, pixels: VulkanPixels) -> list[float]:
        (height, width), commands = pixels.shape, self.commands[0]
        first, count = width * int(0.4 * height), width * height
        self.box[:] = width, first, count, width, height, 0, 0
        self.bind(0, pixels.buffer, size_bytes := -(-count // 4) * 4)
        # Others use this memory too, so it is taken for this queue and then given back.
        acquire, release = (
            vk.VkBufferMemoryBarrier(
                dstAccessMask=access,
                srcQueueFamilyIndex=giver,
                dstQueueFamilyIndex=taker,
                buffer=pixels.buffer,
                size=size_bytes,
            )
            for access, giver, taker in (
                (vk.VK_ACCESS_SHADER_READ_BIT, EXTERNAL, self.gpu.queue_family),
                (0, self.gpu.queue_family, EXTERNAL),
            )
        )
        to_host = vk.VkMemoryBarrier(
            srcAccessMask=vk.VK_ACCESS_SHADER_WRITE_BIT, dstAccessMask=vk.VK_ACCESS_HOST_READ_BIT
        )
        stage, host = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, vk.VK_PIPELINE_STAGE_HOST_BIT
        vk.vkBeginCommandBuffer(commands, vk.VkCommandBufferBeginInfo())
        vk.vkCmdPipelineBarrier(commands, stage, stage, 0, 0, None, 1, [acquire], 0, None)
        vk.vkCmdBindPipeline(commands, COMPUTE, self.pipelines[0])
        vk.vkCmdBindDescriptorSets(commands, COMPUTE, self.layout, 0, 1, self.sets, 0, None)
        vk.vkCmdDispatch(commands, -(-(count - first) // 256), 1, 1)
        vk.vkCmdPipelineBarrier(commands, stage, host, 0, 1, [to_host], 1, [release], 0, None)
        vk.vkEndCommandBuffer(commands)
        work = vk.VkSubmitInfo(pCommandBuffers=[commands])
        vk.vkQueueSubmit(self.gpu.queue, 1, work, vk.VK_NULL_HANDLE)
        vk.vkQueueWaitIdle(self.gpu.queue)
        return [float(each) for each in self.box[3:]]


def compiled(source: Path) -> bytes:
    with TemporaryDirectory() as folder:
        words = ["glslangValidator", "--quiet", "-V", source, "-o", target := Path(folder, "out")]
        subprocess.run(words, check=True, timeout=60)
        return target.read_bytes()
