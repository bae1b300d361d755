# From this directory:
#   docker build -t tfrun-tensorflow-multiworker:local . && tfrun up tfjob.yaml
# Or, where python has TensorFlow:
#   tfrun up --engine process tfjob.yaml
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: tensorflow-multiworker
spec:
  tfReplicaSpecs:
    Worker:
      replicas: 2
      restartPolicy: Never
      template:
        spec:
          containers:
            - name: tensorflow
              image: tfrun-tensorflow-multiworker:local
              imagePullPolicy: Never
              command: [python, train.py]
              resources:
                requests: {cpu: 500m, memory: 512Mi}
