package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"charm.land/lipgloss/v2"
	"golang.org/x/term"
)

func inBold(text string) string  { return lipgloss.NewStyle().Bold(true).Render(text) }
func inFaint(text string) string { return lipgloss.NewStyle().Faint(true).Render(text) }
func inGreen(text string) string { return lipgloss.NewStyle().Foreground(lipgloss.Green).Render(text) }
func inYellow(text string) string {
	return lipgloss.NewStyle().Foreground(lipgloss.Yellow).Render(text)
}
func inRed(text string) string { return lipgloss.NewStyle().Foreground(lipgloss.Red).Render(text) }

// terminalSize reports false for anything but a terminal.
func terminalSize(w io.Writer) (width, height int, ok bool) {
	file, ok := w.(*os.File)
	if !ok {
		return 0, 0, false
	}
	width, height, err := term.GetSize(int(file.Fd()))
	return width, height, err == nil
}

// quotedIfOdd quotes a name that could not be told from another as it stands.
func quotedIfOdd(name string) string {
	if quoted := strconv.Quote(name); name == "" || len(quoted) != len(name)+2 || strings.Contains(name, " ") {
		return quoted
	}
	return name
}

// printJSONLine writes one line that is safe on a terminal too.
func printJSONLine(w io.Writer, value any) error {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := io.WriteString(w, escapeInJSON(line.String()))
	return err
}

// escapeInJSON escapes the control characters that JSON allows in a string.
func escapeInJSON(text string) string {
	var safe strings.Builder
	for _, r := range text {
		if r < 0x7f || strconv.IsGraphic(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	return safe.String()
}

// fitColumns gives up the spare columns, in order, until the table is narrow enough.
func fitColumns(rows [][]string, width int, spare ...string) []string {
	lines := alignColumns(rows)
	if width == 0 || len(spare) == 0 || lipgloss.Width(lines[0]) <= width {
		return lines
	}
	column := slices.Index(rows[0], spare[0])
	for i := range rows {
		rows[i] = slices.Delete(rows[i], column, column+1)
	}
	return fitColumns(rows, width, spare[1:]...)
}

// alignColumns sets the first column to the left, and the others to the right.
func alignColumns(rows [][]string) (lines []string) {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], lipgloss.Width(cell))
		}
	}
	for _, row := range rows {
		line := row[0]
		for i, cell := range row {
			if line += strings.Repeat(" ", widths[i]-lipgloss.Width(cell)); i > 0 {
				line += "  " + cell
			}
		}
		lines = append(lines, line)
	}
	return lines
}
