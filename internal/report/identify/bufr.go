package identify

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"time"
)

const section0 = 8 // "BUFR", the length in three bytes, the edition

// findBUFR returns where the first message starts within reach, or -1. The edition tells it from the word in a text.
func findBUFR(body []byte, reach int) int {
	for at := 0; ; at++ {
		i := bytes.Index(body[at:min(len(body), reach)], []byte("BUFR"))
		if i < 0 {
			return -1
		}
		if at += i; len(body) < at+section0 || (body[at+7] >= 2 && body[at+7] <= 4) {
			return at
		}
	}
}

// frameBUFR checks the length and end of each message, and returns what follows the last. A file that stops within
// a message gives io.ErrUnexpectedEOF.
func frameBUFR(body []byte) (rest []byte, err error) {
	at := findBUFR(body, lead)
	if at < 0 {
		return nil, errors.New("it holds no BUFR message of edition 2, 3 or 4")
	}
	for n := 1; at >= 0; n++ {
		body = body[at:]
		if len(body) < section0 {
			return nil, fmt.Errorf("BUFR message %d has no length: %w", n, io.ErrUnexpectedEOF)
		}
		length := int(body[4])<<16 | int(body[5])<<8 | int(body[6])
		if length > len(body) {
			return nil, fmt.Errorf("BUFR message %d has %d of its %d bytes: %w",
				n, len(body), length, io.ErrUnexpectedEOF)
		}
		if length < section0+4 || string(body[length-4:length]) != "7777" {
			return nil, fmt.Errorf("BUFR message %d does not end in 7777", n)
		}
		body = body[length:]
		at = findBUFR(body, len(body))
	}
	return body, nil
}

// section1 is what the first message says of itself. Its update sequence number is left alone: archives set it on
// first issues too, and a false correction would replace a consumer's record.
type section1 struct {
	found    bool
	category int
	time     time.Time
}

func parseSection1(body []byte, reach int) section1 {
	at := findBUFR(body, reach)
	if at < 0 || len(body) < at+section0+22 {
		return section1{}
	}
	s := body[at+section0:]
	if body[at+7] == 4 {
		digits := fmt.Sprintf("%04d%02d%02d%02d%02d%02d", int(s[15])<<8|int(s[16]), s[17], s[18], s[19], s[20], s[21])
		return section1{true, int(s[10]), parseDigits(digits)}
	}
	year := 2000 + int(s[12])%100 // editions 2 and 3 give the year of the century
	if year >= 2070 {
		year -= 100
	}
	return section1{true, int(s[8]), parseDigits(fmt.Sprintf("%d%02d%02d%02d%02d", year, s[13], s[14], s[15], s[16]))}
}
