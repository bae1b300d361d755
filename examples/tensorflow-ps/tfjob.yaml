# From this directory:
#   docker build -t tfrun-tensorflow-ps:local . && tfrun up tfjob.yaml
# Or, where python has TensorFlow:
#   tfrun up --engine process tfjob.yaml
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: tensorflow-ps
spec:
  tfReplicaSpecs:
    Chief:
      replicas: 1
      restartPolicy: Never
      template:
        spec:
          containers:
            - name: tensorflow
              image: tfrun-tensorflow-ps:local
              imagePullPolicy: Never
              command: [python, train.py]
              resources:
                requests: {cpu: 250m, memory: 512Mi}
    PS:
      replicas: 1
      restartPolicy: Never
      template:
        spec:
          containers:
            - name: tensorflow
              image: tfrun-tensorflow-ps:local
              imagePullPolicy: Never
              command: [python, train.py]
              resources:
                requests: {cpu: 250m, memory: 512Mi}
    Worker:
      replicas: 2
      restartPolicy: Never
      template:
        spec:
          containers:
            - name: tensorflow
              image: tfrun-tensorflow-ps:local
              imagePullPolicy: Never
              command: [python, train.py]
              resources:
                requests: {cpu: 500m, memory: 512Mi}
