# Two servers behind nginx, on PostgreSQL and SeaweedFS. docs/scaling.md says how to start it.
name: neurond

x-server: &server
  build:
    context: ..
    args:
      EXTRAS: postgres,s3
  restart: unless-stopped
  depends_on:
    postgres: {condition: service_healthy}
    s3: {condition: service_started}
  environment:
    NEUROND_DATABASE: postgresql://neurond@postgres/neurond
    PGPASSWORD: ${POSTGRES_PASSWORD:?}
    NEUROND_BLOBS: s3://neurond?endpoint=http://s3:8333
    AWS_ACCESS_KEY_ID: neurond
    AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?}
    NEUROND_ADMIN_TOKEN: ${NEUROND_ADMIN_TOKEN:?}
    NEUROND_PREDICT_TOKEN: ${NEUROND_PREDICT_TOKEN:?}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  stop_grace_period: 20s

services:
  balancer:
    image: nginx:1.28
    restart: unless-stopped
    depends_on:
      server-1: {condition: service_healthy, restart: true}
      server-2: {condition: service_healthy, restart: true}
    ports: # before opening them to other machines, turn TLS on in nginx.conf
      - "127.0.0.1:50051:50051" # gRPC
      - "127.0.0.1:50080:50080" # HTTP and the console
    volumes:
      - ./nginx.conf:/etc/nginx/conf.d/default.conf:ro

  server-1: *server
  server-2: *server

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: neurond
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=neurond]
      interval: 5s
    volumes:
      - catalogue:/var/lib/postgresql/data

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only the S3 port asks for keys, so the others stay inside the container.
    command: server -dir=/data -ip=127.0.0.1 -master.peers=none -master.telemetry=false -volume.max=0 -master.volumeSizeLimitMB=1024 -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
    environment:
      AWS_ACCESS_KEY_ID: neurond
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?}
    volumes:
      - blobs:/data

volumes:
  catalogue:
  blobs:
