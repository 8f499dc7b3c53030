//! The README's chart: how long an edit to SQLite takes, as an SVG.

use crate::measure::Report;

const LABEL_WIDTH: f64 = 270.0;
const BAR_WIDTH: f64 = 400.0;
const ROW_HEIGHT: usize = 26;

/// `None` unless the report has the sections `sqlite` and `launcher`.
pub fn draw(report: &Report) -> Option<String> {
    let (median, clang) = report.figures("SQLite: edit, median")?;
    let (launcher, front_end) = report.figures("optd-cc: SQLite edit, against the front end alone")?;
    let bars = [
        ("from bitcode: clang -O2", clang, false),
        ("optd, median edit", median, true),
        ("optd, 90th percentile", report.figures("SQLite: edit, p90")?.0, true),
        (
            "from source: ThinLTO, with its link",
            report.figures("optd-cc: SQLite edit and link, against ThinLTO")?.1,
            false,
        ),
        ("ccache", report.figures("optd-cc: SQLite edit, against ccache")?.1, false),
        ("optd-cc, median edit", launcher, true),
        ("clang's front end alone", front_end, false),
    ];
    let longest = bars.iter().map(|(_, seconds, _)| *seconds).fold(0.0, f64::max);
    let (width, height) = (LABEL_WIDTH + BAR_WIDTH + 70.0, (bars.len() + 2) * ROW_HEIGHT);
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" font-family=\"sans-serif\" \
         font-size=\"14\">\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n\
         <text x=\"10\" y=\"22\" font-weight=\"bold\">Seconds to rebuild SQLite after an edit to one function</text>\n"
    );
    for (row, (label, seconds, is_ours)) in (1..).zip(bars) {
        let (top, length) = (row * ROW_HEIGHT + 12, BAR_WIDTH * seconds / longest);
        let (baseline, colour) = (top + 14, if is_ours { "#1f6feb" } else { "#9aa4b2" });
        svg += &format!(
            "<text x=\"{}\" y=\"{baseline}\" text-anchor=\"end\">{label}</text>\n\
             <rect x=\"{LABEL_WIDTH}\" y=\"{top}\" width=\"{length:.1}\" height=\"18\" fill=\"{colour}\"/>\n\
             <text x=\"{:.1}\" y=\"{baseline}\">{seconds:.2}</text>\n",
            LABEL_WIDTH - 8.0,
            LABEL_WIDTH + length + 6.0,
        );
    }
    Some(svg + "</svg>\n")
}
