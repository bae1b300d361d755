# `make demo` builds the trainer and runs this job.
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: quickstart
spec:
  tfReplicaSpecs:
    PS:
      replicas: 2
      restartPolicy: Never
      template:
        spec:
          containers:
            - name: tensorflow
              image: tfrun-quickstart:local
              imagePullPolicy: Never
              command: [quickstart]
              resources:
                requests: {cpu: 100m, memory: 32Mi}
    Worker:
      replicas: 2
      restartPolicy: Never
      template:
        spec:
          containers:
            - name: tensorflow
              image: tfrun-quickstart:local
              imagePullPolicy: Never
              command: [quickstart]
              resources:
                requests: {cpu: 200m, memory: 32Mi}
