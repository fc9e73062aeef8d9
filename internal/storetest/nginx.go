package storetest

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// The login of every nginx started here.
const (
	DAVUser     = "mirrorform"
	DAVPassword = "mirrorform-test-password"
)

const nginxConfig = `load_module "%[3]s";
daemon off;
master_process off;
pid nginx.pid;
error_log stderr;
events {}
http {
  access_log off;
  client_body_temp_path body;
  proxy_temp_path unused; fastcgi_temp_path unused; uwsgi_temp_path unused; scgi_temp_path unused;
  types { application/json json; application/zip zip; text/html html; }
  server {
    listen 127.0.0.1:%[1]d ssl;
    ssl_certificate "%[2]s/cert.pem";
    ssl_certificate_key "%[2]s/key.pem";
    root files;
    client_max_body_size 0;
    create_full_put_path on;
    dav_methods PUT DELETE;
    location / {
      dav_ext_methods PROPFIND;
      limit_except GET { auth_basic mirror; auth_basic_user_file "%[2]s/htpasswd"; }
    }
    location /unlisted/ {
      limit_except GET { auth_basic mirror; auth_basic_user_file "%[2]s/htpasswd"; }
    }
  }
}
`

// NginxDAV runs StartNginxDAV's server until the test ends.
func NginxDAV(t testing.TB) *Server {
	t.Helper()
	program, _, err := findNginx()
	if err != nil {
		program = "an nginx with the dav and dav_ext modules" // which testenv.Tool reports as missing
	}
	return forTest(t, program, StartNginxDAV)
}

// findNginx looks past builds without WebDAV, such as conda-forge's, for one like
// Debian's nginx with libnginx-mod-http-dav-ext.
func findNginx() (program, module string, err error) {
	for _, dir := range append(filepath.SplitList(os.Getenv("PATH")), "/usr/sbin") {
		program, module = filepath.Join(dir, "nginx"), filepath.Join(dir, "..", "lib", "nginx", "modules", "ngx_http_dav_ext_module.so")
		if _, err := os.Stat(module); err != nil {
			continue
		}
		if said, _ := exec.CommandContext(context.Background(), program, "-V").CombinedOutput(); bytes.Contains(said, []byte("--with-http_dav_module")) {
			return program, module, nil
		}
	}
	return "", "", errors.New("no nginx on PATH has the dav and dav_ext modules")
}

// StartNginxDAV starts nginx over HTTPS with its files in dir. Anyone may GET;
// the rest takes the login in Env's netrc. Each location is a folder in Dir that
// does not exist yet; below URL/unlisted/ there is no PROPFIND. nginx ignores
// conditions on PUT, so targets need single_writer. Env's SSL_CERT_FILE has no
// effect on macOS and Windows, where clients must be given CertFile.
func StartNginxDAV(dir string) (*Server, error) {
	program, module, err := findNginx()
	in := func(name string) string { return filepath.Join(dir, name) }
	if err := errors.Join(err, os.MkdirAll(in("files"), 0o755), writeCertificate(in("cert.pem"), in("key.pem")),
		os.WriteFile(in("htpasswd"), []byte(DAVUser+":{PLAIN}"+DAVPassword+"\n"), 0o600),
		os.WriteFile(in("netrc"), []byte("machine 127.0.0.1 login "+DAVUser+" password "+DAVPassword+"\n"), 0o600),
	); err != nil {
		return nil, err
	}
	address, stop, err := daemon{dir: dir, ready: accepts, command: func(port int) ([]string, error) {
		config := fmt.Appendf(nil, nginxConfig, port, dir, module)
		if os.Getuid() == 0 { // or its temporary folders would go to nobody
			config = append(config, "user root;\n"...)
		}
		return []string{program, "-p", dir, "-e", "stderr", "-c", in("nginx.conf")}, os.WriteFile(in("nginx.conf"), config, 0o600)
	}}.start()
	if err != nil {
		return nil, err
	}
	return &Server{
		URL: "https://" + address, Dir: in("files"), CertFile: in("cert.pem"), Close: stop,
		Env:    []string{"NETRC=" + in("netrc"), "SSL_CERT_FILE=" + in("cert.pem")},
		Create: func(name string) (string, error) { return "davs://" + address + "/" + name, nil },
	}, nil
}

func writeCertificate(certFile, keyFile string) error {
	key := newEd25519()
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(24 * time.Hour), NotBefore: time.Now().Add(-time.Hour)}
	template.Subject.CommonName = "127.0.0.1"
	cert, certErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	der, keyErr := x509.MarshalPKCS8PrivateKey(key)
	return errors.Join(certErr, keyErr,
		os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600),
		os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), 0o600))
}
