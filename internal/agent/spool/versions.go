package spool

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/metrelay/metrelay/envelope"
)

// versionsFor is how long a file's last version is remembered. A centre recognises repeats for 7 days by default.
const versionsFor = 8 * 24 * time.Hour

// A version is the last report that was made under one name, for one code, station and observation time.
type version struct {
	digest  int64
	sent    int64 // its SendTime, in milliseconds
	revised int64 // its Revised header likewise, or 0
}

// versionKey starts with the observation time, so that the reports of one batch share few pages.
func versionKey(r *envelope.Report) []byte {
	sum := sha256.Sum256([]byte(strings.Join([]string{r.Code, r.Station, r.FileName, r.BBB}, "\x00")))
	return append([]byte(r.OTime), sum[:12]...)
}

// ordered returns a new report as the next version of its file: marked Revised if the file had other contents
// before, and with a later SendTime than they had, whatever the clock has done since.
func (t *tables) ordered(e Entry) (*envelope.Report, error) {
	r := *e.Report
	sent, err := envelope.ParseTime(r.SendTime)
	if err != nil || r.Resend != "" {
		return &r, err
	}
	key := versionKey(&r)
	next := version{digest: Digest([]byte(r.SHA256)), sent: sent.UnixMilli()}
	stored := t.versions.Get(key)
	switch {
	case stored != nil && number(stored, 0) == next.digest:
		next.sent, next.revised = max(next.sent, number(stored, 1)), number(stored, 2)
	case stored != nil:
		next.sent = max(next.sent, number(stored, 1)+1)
		next.revised = next.sent
	case t.mayHaveForgotten(e):
		next.revised = next.sent
	}
	r.SendTime = envelope.FormatStamp(time.UnixMilli(next.sent))
	if next.revised != 0 {
		extra := amqp.Table{envelope.RevisedHeader: envelope.FormatStamp(time.UnixMilli(next.revised))}
		for name, value := range r.Extra {
			extra[name] = value
		}
		r.Extra = extra
	}
	return &r, t.versions.Put(key, numbers(next.digest, next.sent, next.revised))
}

// mayHaveForgotten reports whether a file with no stored version may have had other contents all the same.
func (t *tables) mayHaveForgotten(e Entry) bool {
	if repaired := t.meta.Get([]byte(repairedKey)); repaired != nil && e.Report.OTime <= string(repaired) {
		return true
	}
	if e.File == nil {
		return false
	}
	known := t.files.Get([]byte(e.File.Path))
	return known != nil && fileOf("", known).Digest != e.File.Digest
}

// ForgetVersions forgets the versions that are too old to matter. Call it about once a day.
func (s *Spool) ForgetVersions(now time.Time) error {
	for from := []byte{}; from != nil; {
		var old [][]byte
		err := s.view(func(t tables) error {
			c := t.versions.Cursor()
			k, v := c.Seek(from)
			for ; k != nil && len(old) < step; k, v = c.Next() {
				if now.Sub(time.UnixMilli(number(v, 1))).Abs() > versionsFor {
					old = append(old, bytes.Clone(k))
				}
			}
			from = bytes.Clone(k)
			return nil
		})
		if err != nil || len(old) == 0 {
			return err
		}
		err = s.lockedWrite(func(t tables) (err error) {
			for _, key := range old {
				err = errors.Join(err, t.versions.Delete(key))
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
