package api

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/metrelay/metrelay/internal/program/answer"
	"github.com/metrelay/metrelay/internal/program/settings"
)

// Path starts the path of every request.
const Path = "/api/v1/"

// MaxRows is the most rows in one answer or file.
const MaxRows = 500_000

// answerWait bounds the silence of a server that was asked a question. A replay takes as long as it takes.
const answerWait = time.Minute

// A Client asks a server's API.
type Client struct {
	server settings.URL
	http   *http.Client
}

// NewClient returns a client for the server at an address, which may hold a login.
func NewClient(server settings.URL, config *tls.Config) *Client {
	transport := &http.Transport{
		TLSClientConfig: config,
		DialContext:     (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
	}
	return &Client{server: server, http: &http.Client{Transport: transport}}
}

// Get reads an answer into result, which is a pointer.
func (c *Client) Get(ctx context.Context, path string, query url.Values, result any) error {
	var body bytes.Buffer
	if err := c.Download(ctx, path, query, &body); err != nil {
		return err
	}
	return c.decode(&body, result)
}

// Download copies an answer as it is.
func (c *Client) Download(ctx context.Context, path string, query url.Values, to io.Writer) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(answerWait, func() { cancel(fmt.Errorf("it was silent for %s", answerWait)) })
	defer silence.Stop()
	return c.do(ctx, http.MethodGet, path, query, nil, watchedWriter{to, silence})
}

// A watchedWriter restarts a timer at each write.
type watchedWriter struct {
	to      io.Writer
	silence *time.Timer
}

func (w watchedWriter) Write(p []byte) (int, error) {
	w.silence.Reset(answerWait)
	return w.to.Write(p)
}

// Post sends request as JSON, and reads the answer into result.
func (c *Client) Post(ctx context.Context, path string, query url.Values, request, result any) error {
	var body bytes.Buffer
	sent, err := json.Marshal(request)
	if err == nil {
		err = c.do(ctx, http.MethodPost, path, query, sent, &body)
	}
	if err != nil {
		return err
	}
	return c.decode(&body, result)
}

func (c *Client) decode(body *bytes.Buffer, result any) error {
	if err := json.Unmarshal(body.Bytes(), result); err != nil {
		return fmt.Errorf("%s is not a relay or an ingest: %w", c.server, err)
	}
	return nil
}

func (c *Client) do(ctx context.Context, method, path string, query url.Values, body []byte, to io.Writer) error {
	address := c.server.Reveal().JoinPath(Path, path)
	if address.RawQuery = query.Encode(); address.Scheme != "http" && address.Scheme != "https" {
		return errors.New("give the address of the relay's or the ingest's page, as in --server http://localhost:8640")
	}
	request, err := http.NewRequestWithContext(ctx, method, address.String(), bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := c.http.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("no answer from the server at %s: %w", address.Host, failed.Err)
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		_, err = io.Copy(to, response.Body)
		return err
	}
	var said answer.Failure
	if json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&said) != nil || said.Error == "" {
		return fmt.Errorf("%s answered %s: is it a relay or an ingest?", c.server, response.Status)
	}
	return errors.New(said.Error)
}
