"""The parts of a report. Each public `*_blocks` function turns evidence into blocks; `outline` puts them in order."""
