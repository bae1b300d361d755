# A job that survives the loss of a worker. Build the image as tfjob.yaml says, then:
#   tfrun up resumable.yaml --restart-gang --fault 'kill:worker-1,on=step 20'
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: tensorflow-resumable
spec:
  runPolicy:
    backoffLimit: 3
  tfReplicaSpecs:
    Worker:
      replicas: 2
      restartPolicy: OnFailure
      template:
        spec:
          terminationGracePeriodSeconds: 2
          containers:
            - name: tensorflow
              image: tfrun-tensorflow-multiworker:local
              imagePullPolicy: Never
              command: [python, train.py]
              env:
                - {name: CHECKPOINT_DIR, value: /data/checkpoints}
              resources:
                requests: {cpu: 500m, memory: 512Mi}
              volumeMounts:
                - {name: data, mountPath: /data}
          volumes:
            - name: data
              persistentVolumeClaim: {claimName: tensorflow-resumable}
