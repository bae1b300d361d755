FROM python:3.12-slim
RUN pip install --no-cache-dir 'torch==2.10.*' numpy
WORKDIR /app
COPY train.py .
CMD ["python", "train.py"]
