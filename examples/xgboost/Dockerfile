FROM python:3.12-slim
RUN pip install --no-cache-dir 'xgboost==3.*'
WORKDIR /app
COPY train.py .
CMD ["python", "train.py"]
