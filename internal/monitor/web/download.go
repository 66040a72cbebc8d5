package web

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"mime"
	"net/http"
	"strconv"
	"time"

	"github.com/metrelay/metrelay/internal/monitor"
	"github.com/metrelay/metrelay/internal/program/answer"
)

// stallWait is how long a client may take none of a download.
const stallWait = time.Minute

// download serves a report's bytes, or a range of them. The ETag is their SHA-256.
func (s *Server) download(w http.ResponseWriter, r *http.Request) {
	q, err := s.ask(r)
	entry, notNumber := strconv.ParseInt(q.values.Get("entry"), 10, 64)
	if err == nil && notNumber != nil {
		err = answer.Invalid(fmt.Errorf("entry is %q, not the offset of a trace's event", q.values.Get("entry")))
	}
	var file monitor.Content
	if err == nil {
		file, err = q.topic.Content(r.Context(), entry, q.values.Get("uuid"))
	}
	if err != nil {
		answer.Error(w, err)
		return
	}
	defer file.Close()
	attach(w, file.FileName, "application/octet-stream")
	w.Header().Set("ETag", strconv.Quote(file.SHA256))
	sent := &sending{file: file, response: http.NewResponseController(w), digest: sha256.New()}
	http.ServeContent(w, r, "", time.Time{}, io.NewSectionReader(sent, 0, file.Size()))
	if sent.err != nil && r.Context().Err() == nil { // The client sees an answer that is shorter than promised.
		s.Log.Error().Msgf("the download of %s was cut short: %v", file.FileName, sent.err)
	}
}

// A sending is the bytes of one download. If they are read from the start, it withholds the last unless their
// digest is right.
type sending struct {
	file     monitor.Content
	response *http.ResponseController
	digest   hash.Hash
	hashed   int64
	err      error
}

func (s *sending) ReadAt(p []byte, offset int64) (n int, _ error) {
	n, s.err = s.file.Bytes.ReadAt(p, offset)
	_ = s.response.SetWriteDeadline(time.Now().Add(stallWait))
	if offset != s.hashed {
		return n, s.err
	}
	s.digest.Write(p[:n])
	if s.hashed += int64(n); s.hashed == s.file.Size() && hex.EncodeToString(s.digest.Sum(nil)) != s.file.SHA256 {
		n, s.err = 0, errors.New("its pieces do not give the file's digest")
	}
	return n, s.err
}

func attach(w http.ResponseWriter, name, contentType string) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
}
