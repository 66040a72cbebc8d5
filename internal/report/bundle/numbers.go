package bundle

import (
	"encoding/binary"
	"strconv"

	"github.com/google/uuid"
)

// A numbering turns a header's value into a number that is near its
// neighbours', and back into the very same text.
type numbering interface {
	// split appends to noise what the number leaves out. It declines a value that join would not give back.
	split(value string, noise *[]byte) (int64, bool)
	join(number int64, noise *reader) string
}

// stamps reads yyyyMMddHHmmss.SSS as its 17 digits.
type stamps struct{}

const stampDot = 14

func (stamps) split(value string, _ *[]byte) (number int64, ok bool) {
	if len(value) != stampDot+4 || value[stampDot] != '.' || value[0] == '0' {
		return 0, false
	}
	for i := range len(value) {
		if digit := value[i] - '0'; digit <= 9 {
			number = number*10 + int64(digit)
		} else if i != stampDot {
			return 0, false
		}
	}
	return number, true
}

func (stamps) join(number int64, _ *reader) string {
	var buf [32]byte
	b := strconv.AppendInt(buf[:0], number/1000, 10)
	b = strconv.AppendInt(b, 1000+number%1000, 10)
	if len(b) > stampDot {
		b[stampDot] = '.'
	}
	return string(b)
}

// uuids reads the first six bytes, which in version 7 are a time; the other ten are noise.
type uuids struct{}

const uuidTime = 6

func (uuids) split(value string, noise *[]byte) (int64, bool) {
	id, err := uuid.Parse(value)
	if err != nil || id.String() != value {
		return 0, false
	}
	*noise = append(*noise, id[uuidTime:]...)
	return int64(binary.BigEndian.Uint64(id[:]) >> 16), true
}

func (uuids) join(number int64, noise *reader) string {
	var id uuid.UUID
	binary.BigEndian.PutUint64(id[:], uint64(number)<<16)
	copy(id[uuidTime:], noise.take(uint64(len(id)-uuidTime)))
	return id.String()
}
