package record

import (
	"io"
	"net"
	"net/url"
	"testing"

	"github.com/metrelay/metrelay/internal/lab/labtest"
)

// cutAfter returns an address that passes one connection to the broker, and hangs up once that has sent limit bytes.
func cutAfter(t *testing.T, address string, limit int64) string {
	u, err := url.Parse(address)
	labtest.Must(t, err)
	far, err := net.Dial("tcp", u.Host)
	labtest.Must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	labtest.Must(t, err)
	go func() {
		defer far.Close()
		defer listener.Close()
		near, err := listener.Accept()
		if err != nil {
			return
		}
		defer near.Close()
		go func() { _, _ = io.Copy(near, far) }()
		_, _ = io.CopyN(far, near, limit)
	}()
	u.Host = listener.Addr().String()
	return u.String()
}
