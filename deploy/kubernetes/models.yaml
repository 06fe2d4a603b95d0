# The trainer writes here, and every replica follows the current version.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: nearvote-models
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 5Gi}
