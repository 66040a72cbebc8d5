package settings

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"strings"
)

// TLS is the client's side of amqps:// and https:// addresses. A server's name
// is always verified.
type TLS struct {
	CA   string `toml:"ca,omitempty" help:"PEM file, or PEM text, of the authority to trust in place of the system's"`
	Cert string `toml:"cert,omitempty" help:"PEM file of a client certificate, where the server asks for one"`
	Key  string `toml:"key,omitempty" help:"PEM file of that certificate's key"`
}

// Client reads the files and returns the configuration.
func (t TLS) Client() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if t.CA != "" {
		pool, err := ReadAuthority(t.CA)
		if err != nil {
			return nil, err
		}
		config.RootCAs = pool
	}
	if t.Cert != "" || t.Key != "" {
		pair, err := tls.LoadX509KeyPair(t.Cert, t.Key)
		if err != nil {
			return nil, fmt.Errorf("read the certificate %q and its key %q: %w", t.Cert, t.Key, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// ReadAuthority reads the certificates to trust from a PEM file, or from PEM text given in place of its name.
func ReadAuthority(setting string) (*x509.CertPool, error) {
	pem := []byte(setting)
	if !isPEM(setting) {
		var err error
		if pem, err = os.ReadFile(setting); err != nil {
			return nil, fmt.Errorf("read the certificate authority: %w", err)
		}
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("the certificate authority %.60q holds no PEM certificate", setting)
	}
	return pool, nil
}

func isPEM(setting string) bool { return strings.HasPrefix(strings.TrimSpace(setting), "-----BEGIN") }
