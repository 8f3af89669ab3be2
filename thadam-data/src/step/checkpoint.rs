//! Writes a checkpoint piece by piece, so that it is never whole in memory beside the state.

use serde::Serialize;

const PIECE_BYTES: usize = 256 << 10;

pub(super) struct Checkpoint<'a> {
    piece: Vec<u8>,
    take_piece: &'a mut dyn FnMut(&[u8]),
}

impl<'a> Checkpoint<'a> {
    pub fn new(take_piece: &'a mut dyn FnMut(&[u8])) -> Self {
        Self { piece: Vec::new(), take_piece }
    }

    pub fn write(&mut self, value: &impl Serialize) -> postcard::Result<()> {
        postcard::to_extend(value, self).map(drop)
    }

    pub fn into_last_piece(self) -> Vec<u8> {
        self.piece
    }
}

impl Extend<u8> for &mut Checkpoint<'_> {
    #[inline]
    fn extend<T: IntoIterator<Item = u8>>(&mut self, bytes: T) {
        if self.piece.len() >= PIECE_BYTES {
            (self.take_piece)(&self.piece);
            self.piece.clear();
        }
        self.piece.extend(bytes);
    }
}
