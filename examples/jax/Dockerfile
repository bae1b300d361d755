FROM python:3.12-slim
RUN pip install --no-cache-dir 'jax==0.10.*'
WORKDIR /app
COPY train.py .
CMD ["python", "train.py"]
