# Two PyTorch ranks train one model on the CPU, as a gang. If a rank fails, both start again
# and carry on from the last checkpoint. With a `python` that has torch on your PATH:
#
#   cd examples/pytorch && batchdeck submit -f job.yaml --wait
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  generateName: pytorch-
spec:
  minAvailable: 2
  maxRetry: 3
  plugins:
    pytorch: [--master=master, --worker=worker]
  policies:
    - {events: [PodFailed, PodEvicted], action: RestartJob}
  tasks:
    - name: master
      replicas: 1
      template: &rank
        spec:
          restartPolicy: Never
          containers:
            - name: train
              command: [python, train.py]
              env:
                - {name: OMP_NUM_THREADS, value: "1"}
                - name: JOB
                  valueFrom:
                    fieldRef: {fieldPath: "metadata.labels['volcano.sh/job-name']"}
              resources:
                requests: {cpu: 500m, memory: 512Mi}
    - name: worker
      replicas: 1
      template: *rank
