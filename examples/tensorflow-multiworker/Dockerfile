FROM tensorflow/tensorflow:2.19.0
WORKDIR /app
COPY train.py .
CMD ["python", "train.py"]
