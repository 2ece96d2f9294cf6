name: Harbour
task: detection_2d
entry: harbour.py:Harbour
description: Calls the largest light patch below the sky a boat.
