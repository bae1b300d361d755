# From this directory:
#   docker build -t tfrun-pytorch-ddp:local . && tfrun up pytorchjob.yaml
# Or, where python has PyTorch:
#   tfrun up --engine process pytorchjob.yaml
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: pytorch-ddp
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: Never
      template:
        spec:
          containers:
            - name: pytorch
              image: tfrun-pytorch-ddp:local
              imagePullPolicy: Never
              command: [python, train.py]
              resources:
                requests: {cpu: 500m, memory: 512Mi}
    Worker:
      replicas: 1
      restartPolicy: Never
      template:
        spec:
          containers:
            - name: pytorch
              image: tfrun-pytorch-ddp:local
              imagePullPolicy: Never
              command: [python, train.py]
              resources:
                requests: {cpu: 500m, memory: 512Mi}
