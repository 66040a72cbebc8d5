package envelope

import "strings"

// Header holds the contract's headers as they stand on the wire. An absent
// header is "". Times are UTC; see [ParseTime].
type Header struct {
	Ver        string `json:"Ver,omitempty"`
	Sender     string `json:"Sender,omitempty"` // the station or gateway that sent it
	TypeTag    string `json:"TypeTag,omitempty"`
	Code       string `json:"TYPE,omitempty"`  // the four-level data code
	Station    string `json:"IIIII,omitempty"` // absent when the report covers many or names none
	Centre     string `json:"CCCC,omitempty"`  // the sender's provincial centre
	OTime      string `json:"OTime,omitempty"` // the observation time
	Receiver   string `json:"Receiver,omitempty"`
	FileName   string `json:"FileName,omitempty"`
	BBB        string `json:"BBB,omitempty"` // the correction mark; absent on a first issue
	SendTime   string `json:"SendTime,omitempty"`
	RelayTime  string `json:"RelayTime,omitempty"`
	IngestTime string `json:"IngestTime,omitempty"`
	UUID       string `json:"UUID,omitempty"`
	SHA256     string `json:"SHA256,omitempty"`
	Resend     string `json:"Resend,omitempty"` // when an operator asked for it again
	Lane       string `json:"Lane,omitempty"`
}

// HeaderCount is the number of headers in a [Header].
const HeaderCount = 17

// HeaderNames returns the wire names of a Header's fields, in the order in
// which CIMISS consumers expect them in a cts2 prefix.
func HeaderNames() [HeaderCount]string {
	return [...]string{
		"Ver", "Sender", "TypeTag", "TYPE", "IIIII", "CCCC", "OTime", "Receiver", "FileName", "BBB",
		"SendTime", "RelayTime", "IngestTime", "UUID", "SHA256", "Resend", "Lane",
	}
}

// Fields returns the fields in the order of [HeaderNames].
func (h *Header) Fields() [HeaderCount]*string {
	return [...]*string{
		&h.Ver, &h.Sender, &h.TypeTag, &h.Code, &h.Station, &h.Centre, &h.OTime, &h.Receiver, &h.FileName, &h.BBB,
		&h.SendTime, &h.RelayTime, &h.IngestTime, &h.UUID, &h.SHA256, &h.Resend, &h.Lane,
	}
}

// Field returns the field with a wire name, in any letter case, or nil if the
// contract has none.
func (h *Header) Field(name string) *string {
	for i, known := range HeaderNames() {
		if len(name) == len(known) && (name == known || strings.EqualFold(name, known)) {
			return h.Fields()[i]
		}
	}
	return nil
}
