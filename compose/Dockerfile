FROM golang:1.26.8-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /out/ ./station-client ./provincial-relay ./national-ingest ./metctl ./internal/lab/cmd/lab

FROM alpine:3.22.1
RUN adduser -D -u 10001 metrelay && install -d -o metrelay /data /reports
COPY --from=build /out/ /usr/local/bin/
USER metrelay
