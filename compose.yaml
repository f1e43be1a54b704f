# NEUROND_HOST is the name or address by which clients reach this machine. See docs/deployment.md.
services:
  neurond:
    build: .
    image: neurond
    restart: unless-stopped
    ports:
      - "50051:50051" # gRPC
      - "50080:50080" # HTTP and the console
    environment:
      NEUROND_SELF_SIGNED: ${NEUROND_HOST:-localhost}
    volumes:
      - store:/data
    read_only: true
    tmpfs:
      - /tmp
    cap_drop:
      - ALL
    stop_grace_period: 20s

volumes:
  store:
