package lab

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Server is a running provincial-relay or national-ingest.
type Server struct {
	*Process
	HTTP  string
	State string // its folder, which holds the ledger
}

// Metric is the first sample of one of the server's Prometheus metrics.
func (s *Server) Metric(name string) (float64, error) {
	res, err := (&http.Client{Timeout: 10 * time.Second}).Get(s.HTTP + "/metrics")
	if err != nil {
		return 0, err
	}
	defer res.Body.Close()
	page, err := io.ReadAll(res.Body)
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(page)) {
		if strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{") {
			return strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
		}
	}
	return 0, fmt.Errorf("%s has no metric %s: %s", s.Name, name, res.Status)
}
