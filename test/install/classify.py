"""Prints the class of a photo. Knows nothing of the plugin."""

import sys

import cv2

net = cv2.dnn.readNet(sys.argv[1])
net.setPreferableBackend(cv2.dnn.DNN_BACKEND_CUDA)
net.setPreferableTarget(cv2.dnn.DNN_TARGET_CUDA_FP16)
net.setInput(cv2.dnn.blobFromImage(cv2.imread(sys.argv[2]), 1 / 57.6, (224, 224), (124, 116, 104), True, True))
print(net.forward().argmax())
