# From the repository's root:
#   docker build --file docker/Dockerfile --target cpu|cuda|yolo --tag NAME .

# Any image with a shell, Python 3.14, and its venv module.
ARG BASE=python:3.14-slim-trixie

FROM ${BASE} AS python
USER 0
RUN python3 -m venv /opt/labelmend
ENV PATH=/opt/labelmend/bin:$PATH PIP_NO_CACHE_DIR=1 HF_HOME=/opt/weights/hub
COPY constraints.txt /opt/labelmend/


FROM python AS cpu
# The builds without CUDA libraries. Where these pages are out of reach, pip takes the usual ones.
ARG WHEELS=https://download.pytorch.org/whl/cpu
RUN pip install --constraint /opt/labelmend/constraints.txt torch torchvision \
        --find-links "$WHEELS/torch/" --find-links "$WHEELS/torchvision/"
ARG BACKBONES=
RUN --mount=type=bind,target=/source sh /source/docker/install.sh
ENV HF_HUB_OFFLINE=1 HOME=/tmp USER=labelmend
USER 10001:10001
CMD ["labelmend", "--help"]


# PyTorch's wheels hold the CUDA libraries. The node supplies the driver.
FROM python AS cuda
RUN pip install --constraint /opt/labelmend/constraints.txt torch torchvision
ARG BACKBONES=
RUN --mount=type=bind,target=/source sh /source/docker/install.sh
ENV HF_HUB_OFFLINE=1 HOME=/tmp USER=labelmend
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility LD_LIBRARY_PATH=/usr/local/nvidia/lib64
USER 10001:10001
CMD ["labelmend", "--help"]


# Ultralytics is under the AGPL, and so is what you hand on of this image.
FROM cuda AS yolo
USER 0
RUN pip install --constraint /opt/labelmend/constraints.txt ultralytics-opencv-headless
# A detector that is named without a path is looked for in the working directory.
WORKDIR /opt/weights
ARG DETECTORS=yolo11n.pt
RUN export HOME="$(mktemp -d)" && for name in $DETECTORS; do \
        python3 -c "import sys, ultralytics; ultralytics.YOLO(sys.argv[1])" "$name" || exit; \
    done && chmod -R a+rX . && rm -r "$HOME"
USER 10001:10001
