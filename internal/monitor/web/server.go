// Package web serves a server's page, JSON API and metrics, and is metctl's client for that API.
package web

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	stdlog "log"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/rs/zerolog"

	"github.com/metrelay/metrelay/internal/config"
	"github.com/metrelay/metrelay/internal/monitor"
	"github.com/metrelay/metrelay/internal/program/alarm"
	"github.com/metrelay/metrelay/topology"
)

const (
	maxRequest = 64 << 20
	// maxQueries bounds the questions to the ledger that are worked on at once, and so their memory.
	maxQueries = 2
	// maxFetches bounds the traces and downloads, each of which holds a connection to the broker.
	maxFetches = 8
)

// Options are what a server shows.
type Options struct {
	config.HTTP
	Tier   topology.Tier
	Centre string
	Topics []*monitor.Topic
	Alarms *alarm.Set
	Log    zerolog.Logger
}

// A Server is an HTTP server that is listening. Add handlers and pages before [Server.Run].
type Server struct {
	Options

	url      string
	listener net.Listener
	mux      *http.ServeMux
	logins   *logins
	pages    []Page
}

// Listen takes the server's address.
func Listen(o Options) (*Server, error) {
	s := &Server{
		Options: o, mux: http.NewServeMux(),
		logins: newLogins(o.HTTP), pages: []Page{},
	}
	secure, err := o.TLS()
	if err = cmp.Or(o.Validate(), err); err != nil {
		return nil, err
	}
	usual := map[topology.Tier]string{topology.Province: "127.0.0.1:8640", topology.National: "127.0.0.1:8641"}[o.Tier]
	if s.listener, err = net.Listen("tcp", cmp.Or(o.Listen, usual)); err != nil && o.Listen == "" {
		// A port that nobody chose must not keep a standby from starting.
		s.listener, err = net.Listen("tcp", "127.0.0.1:0")
	}
	if err != nil {
		return nil, fmt.Errorf("serve the page: %w; give another address with --http-listen", err)
	}
	s.url = "http://" + s.listener.Addr().String()
	if secure != nil {
		s.url, s.listener = "https://"+s.listener.Addr().String(), tls.NewListener(s.listener, secure)
	} else if host, _, _ := net.SplitHostPort(s.listener.Addr().String()); !config.IsLoopback(host) {
		o.Log.Warn().Msg("passwords cross the network unencrypted: set http.cert and http.key")
	}

	metrics := prometheus.NewRegistry()
	metrics.MustRegister(monitor.Metrics{Topics: o.Topics, Alarms: o.Alarms},
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	s.Handle(Read, "GET /metrics", make(turns, 1).queued(promhttp.HandlerFor(metrics, promhttp.HandlerOpts{})))
	s.mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	s.mux.HandleFunc("GET /readyz", s.ready)
	s.mountAPI()
	s.mountPage()
	return s, nil
}

// Handle serves a pattern of [http.ServeMux] to those who have a right.
func (s *Server) Handle(right Right, pattern string, handler http.Handler) {
	s.mux.Handle(pattern, s.logins.guard(right, handler))
}

// turns bounds the requests that are served at once.
type turns chan struct{}

// queued lets a handler wait its turn.
func (t turns) queued(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case t <- struct{}{}:
			defer func() { <-t }()
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Minute))
			// A stalled client gives up its turn.
			handler.ServeHTTP(w, r)
		case <-r.Context().Done():
		}
	})
}

// ready holds for a standby too: it answers questions, and can take over.
func (s *Server) ready(w http.ResponseWriter, _ *http.Request) {
	for _, t := range s.Topics {
		if why := t.Unready(); why != "" {
			http.Error(w, t.Names.Topic+": "+why, http.StatusServiceUnavailable)
			return
		}
	}
	fmt.Fprintln(w, "ready")
}

// Run serves until ctx ends, which also ends the requests under way.
func (s *Server) Run(ctx context.Context) error {
	handler := http.NewCrossOriginProtection().Handler(http.MaxBytesHandler(s.mux, maxRequest))
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Security-Policy", "default-src 'self'; frame-ancestors 'none'; base-uri 'none'")
			w.Header().Set("X-Content-Type-Options", "nosniff")
			w.Header().Set("Cache-Control", "no-store")
			handler.ServeHTTP(w, r)
		}),
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 128 << 10,
		BaseContext: func(net.Listener) context.Context { return ctx },
		ErrorLog:    stdlog.New(s.Log, "", 0),
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	s.Log.Info().Msgf("the page is at %s", s.url)
	if err := server.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
