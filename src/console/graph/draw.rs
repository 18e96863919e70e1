//! Paints the visible part of a picture. The cost follows the screen, not the graph.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Modifier, Style};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::route::{self, Wiring};
use super::{Density, Graph, LONGEST_NAME, Picture, THINNED_GAP};
use crate::console::config::theme::{Role, Theme};
use crate::console::text::{cut, cut_middle};
use crate::model::State;

const LEFT: u8 = 1;
const RIGHT: u8 = 2;
const UP: u8 = 4;
const DOWN: u8 = 8;
/// Indexed by a cell's arms.
const LINES: [&str; 16] = [" ", "─", "─", "─", "│", "┘", "└", "┴", "│", "┐", "┌", "┬", "│", "┤", "├", "┼"];

/// What a node shows today.
pub struct Face {
    pub state: State,
    /// A few cells: its time, try or counts.
    pub detail: String,
    pub faded: bool,
}

/// Where and how to paint.
pub struct View<'a> {
    pub area: Rect,
    pub scroll: (usize, usize),
    pub selected: Option<usize>,
    pub theme: &'a Theme,
}

/// The cells between a gap and the label that it points at.
pub(super) fn arrow_width(density: Density) -> usize {
    if density == Density::Boxes { 1 } else { 2 }
}

struct Canvas<'a> {
    view: &'a View<'a>,
    buf: &'a mut Buffer,
    arms: Vec<u8>,
}

impl Canvas<'_> {
    fn index(&self, x: usize, y: usize) -> Option<usize> {
        let (x, y) = (x.checked_sub(self.view.scroll.0)?, y.checked_sub(self.view.scroll.1)?);
        let width = usize::from(self.view.area.width);
        (x < width && y < usize::from(self.view.area.height)).then_some(y * width + x)
    }

    fn text(&mut self, mut x: usize, y: usize, text: &str, style: Style) {
        for grapheme in text.graphemes(true) {
            let width = grapheme.width();
            if self.index(x, y).is_some() && self.index(x + width.saturating_sub(1), y).is_some() {
                let View { area, scroll, .. } = self.view;
                self.buf.set_stringn(
                    area.x + (x - scroll.0) as u16,
                    area.y + (y - scroll.1) as u16,
                    grapheme,
                    width,
                    style,
                );
            }
            x += width;
        }
    }

    fn wire(&mut self, left: usize, wiring: &Wiring) {
        for run in &wiring.runs {
            for x in run.from..=run.to {
                let arms = if x > run.from || x == 0 { LEFT } else { 0 }
                    | if x < run.to || x + 1 == wiring.width { RIGHT } else { 0 };
                if let Some(index) = self.index(left + x, run.y) {
                    self.arms[index] |= arms;
                }
            }
        }
        let top = self.view.scroll.1;
        for track in &wiring.tracks {
            let (Some(&first), Some(&last)) = (track.joins.first(), track.joins.last()) else { continue };
            for y in first.max(top)..=last.min(top + usize::from(self.view.area.height)) {
                let Some(index) = self.index(left + track.x, y) else { continue };
                if self.arms[index] == 0 || track.joins.binary_search(&y).is_ok() {
                    self.arms[index] |= if y > first { UP } else { 0 } | if y < last { DOWN } else { 0 };
                }
            }
        }
    }

    fn flush_lines(&mut self) {
        let View { area, theme, .. } = self.view;
        for (position, &arms) in area.positions().zip(&self.arms).filter(|(_, arms)| **arms != 0) {
            self.buf[position].set_symbol(LINES[usize::from(arms)]).set_style(theme.style(Role::Edge));
        }
    }
}

impl Graph {
    pub fn draw(&self, picture: &Picture, view: &View<'_>, buf: &mut Buffer, face: impl Fn(usize) -> Face) {
        let mut canvas = Canvas { view, buf, arms: vec![0; view.area.area() as usize] };
        let density = picture.density;
        let first = picture.columns.partition_point(|column| column.x <= view.scroll.0).saturating_sub(1);
        let beyond = picture.columns.partition_point(|column| column.x < view.scroll.0 + usize::from(view.area.width));
        let visible = first..(beyond + 1).min(picture.columns.len());
        for layer in visible.clone() {
            let column = &picture.columns[layer];
            match &column.wiring {
                Some(wiring) => canvas.wire(column.x + column.width, wiring),
                None => {
                    let own = self
                        .links(layer, density)
                        .filter(|(ends, _)| view.selected.is_some_and(|node| ends.contains(&node)));
                    let links: Vec<_> = own.map(|(_, lines)| lines).collect();
                    canvas.wire(column.x + column.width, &route::star(&links, THINNED_GAP));
                }
            }
        }
        canvas.flush_lines();
        let edge = view.theme.style(Role::Edge);
        let lines = view.scroll.1.saturating_sub(1)..=view.scroll.1 + usize::from(view.area.height);
        for layer in visible {
            let column = &picture.columns[layer];
            let arrow = if layer > 0 && column.width > 0 { arrow_width(density) } else { 0 };
            for &id in &self.layers.order[layer] {
                let slot = &self.layers.slots[id];
                let y = density.line(slot.row);
                if !lines.contains(&y) {
                    continue;
                }
                if id >= self.nodes.len() {
                    canvas.text(column.x - arrow, y, &"─".repeat(arrow + column.width), edge);
                    continue;
                }
                if !slot.left.is_empty() {
                    canvas.text(column.x - arrow, y, "▸", edge);
                    if picture.columns[layer - 1].wiring.is_none() {
                        let count = self.nodes[id].parents.len().to_string();
                        canvas.text(
                            (column.x - arrow).saturating_sub(count.len()),
                            y,
                            &count,
                            view.theme.style(Role::Dim),
                        );
                    }
                }
                if !slot.right.is_empty()
                    && density != Density::Boxes
                    && (column.wiring.is_some() || view.selected == Some(id))
                {
                    let start = self.label_width(id) + 1;
                    canvas.text(column.x + start, y, &"─".repeat(column.width - start), edge);
                }
                self.draw_node(&mut canvas, picture, id, &face(id));
            }
        }
    }

    fn draw_node(&self, canvas: &mut Canvas<'_>, picture: &Picture, node: usize, face: &Face) {
        let theme = canvas.view.theme;
        let (x, y, width, _) = self.place(picture, node);
        let selected = canvas.view.selected == Some(node);
        let mut style = theme.style(face.state);
        if face.faded {
            style = style.add_modifier(Modifier::DIM).remove_modifier(Modifier::BOLD);
        }
        let label = format!("{} {}", theme.glyph(face.state), cut_middle(&self.nodes[node].name, LONGEST_NAME));
        let label_style =
            if selected { style.remove_modifier(Modifier::DIM).patch(theme.style(Role::Selection)) } else { style };
        if picture.density != Density::Boxes {
            canvas.text(x, y, &label, label_style);
            if picture.density == Density::TwoLines {
                // The gap's first column holds no track, so the detail may run into the spare cell before it.
                canvas.text(x + 2, y + 1, &cut(&face.detail, width - 1), theme.style(Role::Dim));
            }
            return;
        }
        let [top_left, top_right, bottom_left, bottom_right, flat, side] = if selected {
            ["╔", "╗", "╚", "╝", "═", "║"]
        } else {
            ["╭", "╮", "╰", "╯", "─", "│"]
        };
        let detail = if face.detail.is_empty() { String::new() } else { format!(" {} ", cut(&face.detail, width - 4)) };
        canvas.text(x, y, &format!("{top_left}{}{top_right}", flat.repeat(width - 2)), style);
        canvas.text(x, y + 1, side, style);
        canvas.text(x + 2, y + 1, &label, label_style);
        canvas.text(x + width - 1, y + 1, side, style);
        let rule = flat.repeat((width - 2).saturating_sub(detail.width()));
        canvas.text(x, y + 2, &format!("{bottom_left}{rule}{detail}{bottom_right}"), style);
    }

    /// The nodes that are not wholly in view: to the left, right, above and below.
    pub fn hidden(&self, picture: &Picture, view: &View<'_>) -> [Vec<usize>; 4] {
        let mut hidden: [Vec<usize>; 4] = Default::default();
        let (left, top) = view.scroll;
        for node in 0..self.nodes.len() {
            let (x, y, width, height) = self.place(picture, node);
            let width = if picture.density == Density::Boxes { width } else { self.label_width(node) };
            let sides = [
                x < left,
                x + width > left + usize::from(view.area.width),
                y < top,
                y + height > top + usize::from(view.area.height),
            ];
            if let Some(side) = sides.iter().position(|&out| out) {
                hidden[side].push(node);
            }
        }
        hidden
    }
}
