apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: hello
spec:
  tfReplicaSpecs:
    Worker:
      replicas: 1
      restartPolicy: Never
      template:
        spec:
          containers:
            - name: tensorflow
              image: busybox:1.35
              command: [echo, hello world]
