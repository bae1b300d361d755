# From this directory:
#   docker build -t tfrun-xgboost:local . && tfrun up xgboostjob.yaml
# Or, where python has XGBoost:
#   tfrun up --engine process xgboostjob.yaml
apiVersion: kubeflow.org/v1
kind: XGBoostJob
metadata:
  name: xgboost
spec:
  xgbReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: Never
      template:
        spec:
          containers:
            - name: xgboost
              image: tfrun-xgboost:local
              imagePullPolicy: Never
              command: [python, train.py]
              resources:
                requests: {cpu: 500m, memory: 256Mi}
    Worker:
      replicas: 2
      restartPolicy: Never
      template:
        spec:
          containers:
            - name: xgboost
              image: tfrun-xgboost:local
              imagePullPolicy: Never
              command: [python, train.py]
              resources:
                requests: {cpu: 500m, memory: 256Mi}
