package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/internal/deliver"
	"github.com/metrelay/metrelay/internal/program/command"
	"github.com/metrelay/metrelay/internal/program/settings"
	"github.com/metrelay/metrelay/internal/report/join"
)

func unfinishedCommand() *cli.Command {
	return &cli.Command{
		Name:  "unfinished",
		Usage: "list the large files of which deliver has only some pieces",
		Description: "Give it the settings of that deliver. It exits with 1 if a file has had no piece for an hour. " +
			"Example:\n\n   metctl deliver unfinished --queue Q.OBS.TO.RADAR --folder /data/in",
		Flags: append(settings.Flags(new(deliver.Defaults())), command.JSONFlag(),
			&cli.StringFlag{Name: "remove", Usage: "give up the file with this `ID`, and delete its pieces"}),
		Action: listUnfinished,
	}
}

type unfinishedFile struct {
	ID       string    `json:"id"`
	FileName string    `json:"file_name"`
	Size     int64     `json:"size"`
	Pieces   int       `json:"pieces"`
	Have     int       `json:"have"`
	Moved    time.Time `json:"moved"`
	Overdue  bool      `json:"overdue"`
}

func listUnfinished(c *cli.Context) error {
	s := deliver.Defaults()
	if err := settings.Load(c, &s); err != nil {
		return err
	}
	dir, err := s.JoinFolder()
	if err != nil {
		return err
	}
	folder := &join.Folder{Dir: dir}
	files, err := folder.List()
	if err != nil {
		return err
	}
	if c.IsSet("remove") {
		i := slices.IndexFunc(files, func(f join.File) bool { return f.ID == c.String("remove") })
		if i < 0 {
			return fmt.Errorf("%s holds no unfinished file with the ID %q", dir, c.String("remove"))
		}
		if err := folder.Remove(files[i]); err != nil {
			return err
		}
		files = slices.Delete(files, i, i+1)
	}
	list := []unfinishedFile{}
	for _, f := range files {
		if !f.Repeat || f.Complete() {
			r := f.Report
			list = append(list, unfinishedFile{
				ID: f.ID, FileName: r.FileName, Size: r.Size(), Pieces: r.Pieces(),
				Have: f.Have, Moved: f.Moved.UTC(), Overdue: f.Overdue(),
			})
		}
	}
	return present(c, list, printUnfinished)
}

func printUnfinished(s *screen, list []unfinishedFile) (verdict error) {
	s.row("ID", "PIECES", "LAST PIECE", "BYTES", "FILE")
	for _, f := range list {
		last := f.Moved.Format(time.RFC3339)
		if f.Overdue {
			last, verdict = last+" OVERDUE", cli.Exit("", 1)
		}
		s.row(f.ID, fmt.Sprintf("%d of %d", f.Have, f.Pieces), last, f.Size, f.FileName)
	}
	return verdict
}
