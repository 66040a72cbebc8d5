package command

import (
	"io"
	"os"
	"time"

	"github.com/DeRuina/timberjack"
	"github.com/rs/zerolog"
)

// Logger returns a log of plain lines on standard error and, if file is not
// "", in that file too, which is rotated at 10 MB with five old ones kept.
func Logger(file string) zerolog.Logger {
	lines := func(w io.Writer) io.Writer {
		return zerolog.ConsoleWriter{Out: filter{w, hidePasswords}, NoColor: true, TimeFormat: time.RFC3339}
	}
	writers := []io.Writer{lines(os.Stderr)}
	if file != "" {
		writers = append(writers, lines(&timberjack.Logger{Filename: file, MaxSize: 10, MaxBackups: 5}))
	}
	return zerolog.New(zerolog.MultiLevelWriter(writers...)).Level(zerolog.InfoLevel).With().Timestamp().Logger()
}
