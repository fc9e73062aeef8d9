//go:build linux

package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/mirrorform/mirrorform/internal/parallel"
	"github.com/mirrorform/mirrorform/internal/testregistry"
)

const clients = 200

const nginxConfig = `daemon off; user %[1]s; worker_processes auto; pid %[2]s/nginx.pid;
events { worker_connections 1024; }
http {
  access_log %[2]s/access.log;
  client_body_temp_path %[2]s; proxy_temp_path %[2]s; fastcgi_temp_path %[2]s; uwsgi_temp_path %[2]s; scgi_temp_path %[2]s;
  types { application/json json; application/zip zip; }
  sendfile on;
  server { listen %[3]s ssl; ssl_certificate %[4]s; ssl_certificate_key %[5]s; root %[6]s; }
}
`

// serve puts the same load on our server and on nginx. Both log every request to a file.
func (b *bench) serve() {
	folder := b.teamWorkload().mirror()
	key := must(x509.MarshalPKCS8PrivateKey(testregistry.Certificate().PrivateKey))
	certFile, keyFile := b.path("cert.pem"), write(b.path("key.pem"), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	ours := b.startServer(func(address string) []string {
		return []string{b.binary, "serve", folder, "--listen", address, "--tls-cert", certFile, "--tls-key", keyFile}
	})
	theirs := b.startServer(func(address string) []string {
		dir := b.dir("nginx")
		config := fmt.Sprintf(nginxConfig, must(user.Current()).Username, dir, address, certFile, keyFile, folder)
		return []string{"nginx", "-p", dir, "-e", "stderr", "-c", write(filepath.Join(dir, "nginx.conf"), config)}
	})
	for _, load := range []struct {
		name, glob string
		each       int
	}{
		{"an index 200 times", "index.json", 200},
		{"a zip of 13 MB", "*_linux_amd64.zip", 1},
	} {
		file := must(filepath.Glob(filepath.Join(folder, "*", "hashicorp", "null", load.glob)))[0]
		on := func(s server) func() cost {
			return func() cost {
				return fetchAll(s, strings.TrimPrefix(file, folder), must(os.Stat(file)).Size(), load.each)
			}
		}
		r := row{work: fmt.Sprintf("`serve`, %d clients, each %s", clients, load.name), peerName: "nginx", memory: smallPeak, note: "no error"}
		r.ours, r.theirs = b.median(on(ours)), b.peer(on(theirs))
		r.ours.Peak = ours.peak()
		b.add(r)
	}
}

type server struct {
	address string
	process *os.Process
}

func (b *bench) startServer(commandLine func(address string) []string) server {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	address := listener.Addr().String()
	check(listener.Close())
	args := commandLine(address)
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env, cmd.Stderr = b.env, must(os.CreateTemp(b.work, "log"))
	check(cmd.Start())
	b.cleanups = append(b.cleanups, func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	})
	for tries := 0; ; tries++ {
		conn, err := net.Dial("tcp", address)
		if err == nil {
			check(conn.Close())
			return server{address, cmd.Process}
		}
		expect(tries < 200, "%s does not listen: %v", args[0], err)
		time.Sleep(25 * time.Millisecond)
	}
}

func (s server) peak() int64 {
	status := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", s.process.Pid)))
	return must(strconv.ParseInt(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 10, 64)) << 10
}

// fetchAll has every client connect and fetch a file some times. Any error ends the benchmark.
func fetchAll(s server, path string, size int64, each int) cost {
	start := time.Now()
	parallel.Do(clients, make([]struct{}, clients), func(struct{}) {
		client := &http.Client{Timeout: time.Minute, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: testregistry.CertPool()}}}
		defer client.CloseIdleConnections()
		for range each {
			response := must(client.Get("https://" + s.address + path))
			n := must(io.Copy(io.Discard, response.Body))
			check(response.Body.Close())
			expect(response.StatusCode == http.StatusOK && n == size, "%s: status %d and %d of %d bytes", path, response.StatusCode, n, size)
		}
	})
	return cost{Wall: time.Since(start)}
}
