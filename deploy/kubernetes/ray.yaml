# A small Ray cluster for the servers' jobs, from the same image. docs/scaling.md says how to turn to it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ray-head
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: ray-head}
  template:
    metadata:
      labels: {app: ray-head}
    spec:
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, fsGroup: 10001}
      containers:
        - name: ray
          image: neurond:shared
          command: [ray, start, --block, --head, --num-cpus=0, --ray-client-server-port=10001]
          args: [--include-dashboard=false, --disable-usage-stats, --object-store-memory=500000000]
          envFrom:
            - secretRef: {name: neurond}
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: memory, mountPath: /dev/shm}
      volumes:
        - {name: data, emptyDir: {}}
        - {name: memory, emptyDir: {medium: Memory}}
---
apiVersion: v1
kind: Service
metadata:
  name: ray-head
spec:
  clusterIP: None
  selector: {app: ray-head}
  ports:
    - {name: nodes, port: 6379}
    - {name: clients, port: 10001}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ray-node
spec:
  replicas: 2
  selector:
    matchLabels: {app: ray-node}
  template:
    metadata:
      labels: {app: ray-node}
    spec:
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, fsGroup: 10001}
      containers:
        - name: ray
          image: neurond:shared
          command: [ray, start, --block, "--address=ray-head:6379", --num-cpus=4]
          args: [--disable-usage-stats, --object-store-memory=1000000000]
          envFrom:
            - secretRef: {name: neurond}
          resources:
            requests: {cpu: "4", memory: 8Gi}
            limits: {memory: 8Gi}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: memory, mountPath: /dev/shm}
      volumes:
        - {name: data, emptyDir: {}}
        - {name: memory, emptyDir: {medium: Memory}}
