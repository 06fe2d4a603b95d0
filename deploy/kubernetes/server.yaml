apiVersion: apps/v1
kind: Deployment
metadata:
  name: nearvote
spec:
  selector:
    matchLabels: {app: nearvote}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  template:
    metadata:
      labels: {app: nearvote}
    spec:
      # The Service would otherwise set NEARVOTE_PORT to a URL, which the server reads as its --port.
      enableServiceLinks: false
      automountServiceAccountToken: false
      # Longer than the drain and the 20 s that open calls are given.
      terminationGracePeriodSeconds: 35
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: nearvote:0.1.0
          args: [serve, /models/default]
          env:
            - {name: NEARVOTE_TOKEN_FILE, value: /secrets/tokens}
            - {name: NEARVOTE_DRAIN_SECONDS, value: "10"}
            - {name: NEARVOTE_METRICS_HOST, value: 0.0.0.0}
            - {name: NEARVOTE_METRICS_PORT, value: "9464"}
            # The kernels are then compiled once for each pod, not on each restart.
            - {name: NUMBA_CACHE_DIR, value: /tmp/numba}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: metrics, containerPort: 9464}
          # gRPC probes cannot use TLS, so they ask the image's health port.
          startupProbe: {grpc: {port: 50052}, periodSeconds: 2, failureThreshold: 90}
          readinessProbe: {grpc: {port: 50052}, periodSeconds: 5, timeoutSeconds: 2}
          livenessProbe: {grpc: {port: 50052, service: live}, periodSeconds: 10, timeoutSeconds: 5}
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            - {name: tokens, mountPath: /secrets, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: nearvote-models, readOnly: true}
        - name: tokens
          secret: {secretName: nearvote-tokens}
        - name: scratch
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: nearvote
spec:
  selector: {app: nearvote}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc, appProtocol: kubernetes.io/h2c}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: nearvote
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: nearvote}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
