# Servers on a shared store. docs/scaling.md says what the secret `neurond` must hold.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: neurond
spec:
  replicas: 2
  selector:
    matchLabels: {app: neurond}
  template:
    metadata:
      labels: {app: neurond}
    spec:
      enableServiceLinks: false # they would set variables that begin with NEUROND_
      terminationGracePeriodSeconds: 30
      securityContext: {runAsNonRoot: true, fsGroup: 10001}
      containers:
        - name: neurond
          image: neurond:shared
          envFrom:
            - secretRef: {name: neurond}
          env:
            - {name: NEUROND_HEALTH, value: "0.0.0.0:50052"} # the kubelet's probes speak no TLS
            - {name: NEUROND_METRICS, value: "0.0.0.0:9090"}
            - {name: NEUROND_THREADS, value: "2"}
            - {name: NEUROND_PROCESSES, value: "2"}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: http, containerPort: 50080}
            - {name: metrics, containerPort: 9090}
          # Health does not depend on the store, so an outage restarts nothing and loaded models go on answering.
          startupProbe:
            grpc: {port: 50052}
            periodSeconds: 2
            failureThreshold: 120
          readinessProbe:
            grpc: {port: 50052}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            grpc: {port: 50052}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]} # until balancers have heard that it is going
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
# Balances connections: each client stays with one server.
apiVersion: v1
kind: Service
metadata:
  name: neurond
spec:
  selector: {app: neurond}
  ports:
    - {name: grpc, port: 50051, appProtocol: kubernetes.io/h2c}
    - {name: http, port: 50080, appProtocol: http}
---
# Resolves to every ready server, for clients that balance their own calls.
apiVersion: v1
kind: Service
metadata:
  name: neurond-all
spec:
  clusterIP: None
  selector: {app: neurond}
  ports:
    - {name: grpc, port: 50051}
    - {name: http, port: 50080}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: neurond
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: neurond}
