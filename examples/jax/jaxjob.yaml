# From this directory:
#   docker build -t tfrun-jax:local . && tfrun up jaxjob.yaml
# Or, where python has JAX:
#   tfrun up --engine process jaxjob.yaml
apiVersion: kubeflow.org/v1
kind: JAXJob
metadata:
  name: jax
spec:
  jaxReplicaSpecs:
    Worker:
      replicas: 2
      restartPolicy: Never
      template:
        spec:
          containers:
            - name: jax
              image: tfrun-jax:local
              imagePullPolicy: Never
              command: [python, train.py]
              resources:
                requests: {cpu: 500m, memory: 512Mi}
