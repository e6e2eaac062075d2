"""The exports of CVAT, Label Studio, LabelMe and Kili."""
