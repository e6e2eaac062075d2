"""Object detection: score each labelled box, and find the objects that have no box.

An audit passes through these modules in order:

1. `plan` chooses the views of each image: a wide view of all of it, and a close view of each
   label. It also draws decoys, which are boxes that are wrong on purpose.
2. `train` fits a `detector` for each fold, on frozen backbone tokens.
3. `inference` runs it on the fold's held-out images, which gives `predictions`.
4. `evidence` compares those with the labels, and turns each box into a feature vector.
5. `error_scorer` turns the features of all folds into probabilities of error. The decoys are its
   examples of wrong boxes.
6. `ranking` orders the images, and `mending` chooses the fixes to make.

`backends` lets YOLO, or predictions that the user already has, replace steps 2 and 3. Steps 4 to 6
do not import torch.
"""
