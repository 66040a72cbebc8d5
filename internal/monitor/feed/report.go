package feed

import "github.com/metrelay/metrelay/envelope"

// A Report is a report as JSON. Its body is in base64.
type Report struct {
	envelope.Description
	Body []byte `json:"body"`
}

func reportOf(r *envelope.Report) Report { return Report{Description: r.Describe(), Body: r.Body} }
