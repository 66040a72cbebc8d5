package lab

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"path/filepath"
	"time"
)

// TLS is a private authority, with a certificate for the server "localhost" and one for a client.
type TLS struct {
	CA                    string // These five are PEM files.
	ServerCert, ServerKey string
	ClientCert, ClientKey string

	AMQPPort, ManagementPort int // where a broker that is given Config listens
}

// NewTLS makes the authority and its certificates in dir.
func NewTLS(dir string) (TLS, error) {
	ca := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "ca"},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	}
	files := map[string]string{}
	var caKey *ecdsa.PrivateKey
	for _, c := range []*x509.Certificate{
		ca,
		{
			Subject: pkix.Name{CommonName: "server"}, DNSNames: []string{"localhost"},
			ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		},
		{Subject: pkix.Name{CommonName: "client"}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}},
	} {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		if err != nil {
			return TLS{}, err
		}
		if c == ca {
			caKey = key
		}
		c.NotBefore, c.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
		certDER, err := x509.CreateCertificate(rand.Reader, c, ca, key.Public(), caKey)
		if err != nil {
			return TLS{}, err
		}
		keyDER, err := x509.MarshalPKCS8PrivateKey(key)
		if err != nil {
			return TLS{}, err
		}
		files[c.Subject.CommonName+".pem"] = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}))
		files[c.Subject.CommonName+".key"] = string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
	}
	files["check.pem"] = files["client.pem"] + files["client.key"]
	in := func(name string) string { return filepath.Join(dir, name) }
	return TLS{
		CA:             in("ca.pem"),
		ServerCert:     in("server.pem"),
		ServerKey:      in("server.key"),
		ClientCert:     in("client.pem"),
		ClientKey:      in("client.key"),
		AMQPPort:       FreePort(),
		ManagementPort: FreePort(),
	}, writeFiles(dir, files)
}

// Config is the lines of rabbitmq.conf that give a lone node TLS listeners. AMQP demands a client certificate.
func (t TLS) Config() string {
	return fmt.Sprintf(`listeners.ssl.1 = 127.0.0.1:%[4]d
ssl_options.cacertfile = %[1]s
ssl_options.certfile = %[2]s
ssl_options.keyfile = %[3]s
ssl_options.verify = verify_peer
ssl_options.fail_if_no_peer_cert = true
management.ssl.ip = 127.0.0.1
management.ssl.port = %[5]d
management.ssl.cacertfile = %[1]s
management.ssl.certfile = %[2]s
management.ssl.keyfile = %[3]s
`, t.CA, t.ServerCert, t.ServerKey, t.AMQPPort, t.ManagementPort)
}

// StartHAProxy puts a proxy before the broker's TLS listeners, as docs/security.md says.
// Access leads through it from then on.
func (t *TLS) StartHAProxy(broker Access) (*Process, error) {
	dir, node := filepath.Dir(t.CA), ports{t.AMQPPort, t.ManagementPort}
	t.AMQPPort, t.ManagementPort = FreePort(), FreePort()
	site := proxySite{
		front:        ports{t.AMQPPort, t.ManagementPort},
		nodes:        []ports{node},
		login:        mustParse(broker.Management).User.String(),
		certificates: fmt.Sprintf("ca-file %s crt %s", t.CA, filepath.Join(dir, "check.pem")),
	}
	p, err := site.start(filepath.Join(dir, "haproxy"))
	if err != nil {
		return nil, err
	}
	return p, p.Await(func() error { return listens(Loopback(t.ManagementPort)) })
}

// Access is the way to plain's virtual host through the TLS listeners, under a host name.
func (t TLS) Access(plain Access, host string) Access {
	secure := func(address string, port int) string {
		u := mustParse(address)
		u.Scheme, u.Host = u.Scheme+"s", fmt.Sprintf("%s:%d", host, port)
		return u.String()
	}
	return Access{AMQP: secure(plain.AMQP, t.AMQPPort), Management: secure(plain.Management, t.ManagementPort)}
}
