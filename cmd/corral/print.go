package main

import (
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/charmbracelet/colorprofile"
)

// coloured returns a writer for styled text, which drops the styles unless w is a
// terminal and NO_COLOR is unset.
func coloured(w io.Writer) io.Writer { return colorprofile.NewWriter(w, os.Environ()) }

// printable escapes whatever in text a terminal would act on or hide.
func printable(text string) string {
	quoted := strconv.QuoteToGraphic(text)
	return strings.NewReplacer(`\"`, `"`, `\\`, `\`).Replace(quoted[1 : len(quoted)-1])
}

func oneLine(text string) string { return printable(strings.Join(strings.Fields(text), " ")) }
