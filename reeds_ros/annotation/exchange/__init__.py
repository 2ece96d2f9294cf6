"""Label files of other tools: ASAM OpenLABEL both ways, and COCO instance masks."""
