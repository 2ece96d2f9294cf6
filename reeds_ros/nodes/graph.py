"""What other nodes publish and subscribe to, for messages about a topic that does not connect."""

from rclpy.node import Node

_OF_EVERY_NODE = ("/rosout", "/parameter_events")


def others_topics(node: Node, *, subscribed: bool = False) -> list[tuple[str, str]]:
    """Each topic with each of its types, in order."""
    ends_of = (
        node.get_subscriptions_info_by_topic if subscribed else node.get_publishers_info_by_topic
    )
    # Not by its name alone: a replay that plays to another has the same.
    own = {each.topic_name for each in (node.subscriptions if subscribed else node.publishers)}
    return sorted(
        {
            (topic, end.topic_type)
            for topic, _ in node.get_topic_names_and_types()
            for end in ends_of(topic)
            if topic not in _OF_EVERY_NODE
            and (topic not in own or end.node_name != node.get_name())
        }
    )
