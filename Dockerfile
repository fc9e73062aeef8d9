FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=devel
RUN --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -buildvcs=false -tags disable_grpc_modules \
    -ldflags "-s -w -X main.version=$VERSION" -o /mirrorform ./cmd/mirrorform

# The base has CA certificates, a writable /tmp for scratch files and a home folder, but no shell.
FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /mirrorform /usr/local/bin/mirrorform
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
WORKDIR /home/nonroot
ENTRYPOINT ["/usr/local/bin/mirrorform"]
