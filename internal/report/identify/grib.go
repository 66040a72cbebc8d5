package identify

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
)

const gribHead = 16 // section 0 of edition 2; no message of edition 1 is as short

// startsGRIB tells a message from the word in a text by its edition.
func startsGRIB(body []byte) bool {
	return bytes.HasPrefix(body, []byte("GRIB")) && (len(body) < 8 || body[7] == 1 || body[7] == 2)
}

// gribLength returns 0 where section 0 does not give the length. Edition 1 uses the top bit of its length to mark a
// message too long for it.
func gribLength(message []byte) uint64 {
	switch {
	case len(message) < gribHead:
		return 0
	case message[7] == 2:
		return binary.BigEndian.Uint64(message[8:])
	case message[7] == 1 && message[4] < 0x80:
		return uint64(binary.BigEndian.Uint32(message[4:]) >> 8)
	}
	return 0
}

// checkGRIB says what a file of GRIB messages lacks. Bytes after a message that start no other are allowed.
func checkGRIB(body []byte) error {
	for n := 1; ; n++ {
		length := gribLength(body)
		if length > uint64(len(body)) {
			return fmt.Errorf("GRIB message %d has %d of its %d bytes", n, len(body), length)
		}
		if !bytes.HasSuffix(body[:length], []byte("7777")) {
			break
		}
		body = body[length:]
		next := bytes.Index(body, []byte("GRIB"))
		if next < 0 {
			return nil
		}
		body = body[next:]
	}
	if !bytes.HasSuffix(bytes.TrimRight(body, blank+etx+"\x00"), []byte("7777")) {
		return errors.New("the GRIB message has no closing 7777")
	}
	return nil
}
