package main

import (
	"cmp"
	"fmt"
	"io"

	"github.com/urfave/cli/v2"

	"github.com/metrelay/metrelay/envelope"
	"github.com/metrelay/metrelay/internal/agent"
	"github.com/metrelay/metrelay/internal/agent/watch"
	"github.com/metrelay/metrelay/internal/program/command"
	"github.com/metrelay/metrelay/internal/report/catalog"
	"github.com/metrelay/metrelay/internal/report/identify"
)

type inspection struct {
	File string `json:"file"`
	envelope.Header
	Title    string         `json:"title,omitempty"`
	Key      string         `json:"key,omitempty"`
	Size     int64          `json:"size,omitempty"`
	Rules    identify.Rules `json:"rules,omitzero"`
	Warnings []string       `json:"warnings,omitempty"`
	Error    string         `json:"error,omitempty"`
}

func inspectCommand() *cli.Command {
	return &cli.Command{
		Name:        "inspect",
		Usage:       "show what would be sent for files, and which rule says so",
		ArgsUsage:   "FILE|FOLDER...",
		Description: "Example:\n\n   station-client inspect Z_SURF_I_58847_20260301060000_O_AWS_FTM.BIN",
		Flags:       flags(append(factFlags(), command.JSONFlag())...),
		Action:      withSettings(inspect),
	}
}

func inspect(c *cli.Context, s agent.Settings) error {
	given, err := givenFacts(c)
	if err != nil {
		return err
	}
	codes, err := catalog.Load(s.Catalog)
	if err != nil {
		return err
	}
	s.Sender, s.Centre = cmp.Or(s.Sender, "<sender>"), cmp.Or(s.Centre, "<centre>")
	var results []inspection
	var failure error
	for _, in := range inputs(c, s) {
		result := inspection{File: in.path}
		var draft agent.Draft
		file, err := in.read(given, watch.Read)
		if err == nil {
			draft, err = s.DraftAsIs(codes, file)
		}
		if err != nil {
			result.Error, failure = err.Error(), cli.Exit("", 1)
		} else {
			r := draft.Report
			r.UUID, r.SendTime = "", "" // sending makes its own
			result = inspection{
				in.path,
				r.Header,
				codes.Lookup(r.Code).Title,
				r.Key,
				r.Size(),
				draft.Rules,
				draft.Warnings,
				"",
			}
		}
		if results = append(results, result); !c.Bool("json") {
			result.print(c.App.Writer)
		}
	}
	if len(results) == 0 {
		return errNoFiles
	}
	if c.Bool("json") {
		return cmp.Or(command.PrintJSON(c, results), failure)
	}
	return failure
}

func (r inspection) print(w io.Writer) {
	line := func(name, value, why string) {
		if why != "" {
			value = fmt.Sprintf("%-23s  (%s)", value, why)
		}
		fmt.Fprintf(w, "  %-8s %s\n", name, command.Printable(value))
	}
	fmt.Fprintln(w, command.Printable(r.File))
	if r.Error != "" {
		line("error", r.Error, "")
		return
	}
	line("data", cmp.Or(r.Title, "not in the catalog"), "")
	line("code", r.Code, r.Rules.Code)
	line("station", cmp.Or(r.Station, "none"), r.Rules.Station)
	line("time", r.OTime+" UTC", r.Rules.Time)
	line("mark", cmp.Or(r.BBB, "none"), r.Rules.Mark)
	line("key", r.Key, "")
	line("lane", r.Lane, fmt.Sprint(r.Size, " bytes"))
	for _, warning := range r.Warnings {
		line("warning", warning, "")
	}
}
