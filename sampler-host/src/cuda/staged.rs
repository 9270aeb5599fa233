//! The rows that a processor edits.

use super::arrays::{Arrays, staged_stride};
use super::queue::Open;
use crate::batch::RowStore;
use crate::{DeviceRows, Result};

/// The staged rows, which move to the host only if the processor asks for slices.
pub(super) struct Staged<'a, 'q> {
    pub queue: &'a mut Open<'q>,
    pub arrays: &'a Arrays,
    pub rows: usize,
    pub on_host: Option<Vec<f32>>,
}

impl Staged<'_, '_> {
    pub fn move_to_device(&mut self) -> Result<()> {
        let Arrays {
            capacity, staged, ..
        } = self.arrays;
        for (index, row) in self
            .on_host
            .take()
            .unwrap_or_default()
            .chunks_exact(capacity.vocab)
            .enumerate()
        {
            // SAFETY: the row came from there.
            unsafe {
                self.queue
                    .upload(staged.start().offset(index * staged_stride(capacity)), row)?
            };
        }
        Ok(())
    }
}

impl RowStore for Staged<'_, '_> {
    fn on_host(&mut self) -> Result<std::slice::ChunksExactMut<'_, f32>> {
        let Arrays {
            capacity, staged, ..
        } = self.arrays;
        if self.on_host.is_none() {
            let mut values = vec![0.0; self.rows * capacity.vocab];
            for (index, row) in values.chunks_exact_mut(capacity.vocab).enumerate() {
                // SAFETY: that many rows have been staged.
                unsafe {
                    self.queue
                        .download(row, staged.start().offset(index * staged_stride(capacity)))?
                };
            }
            self.on_host = Some(values);
        }
        Ok(self
            .on_host
            .get_or_insert_default()
            .chunks_exact_mut(capacity.vocab))
    }

    fn on_device(&mut self) -> Result<Option<DeviceRows>> {
        self.move_to_device()?;
        let (address, stride) = (
            self.arrays.staged.start().0,
            staged_stride(&self.arrays.capacity),
        );
        Ok(Some(DeviceRows {
            address,
            stride,
            stream: self.queue.stream().as_raw(),
        }))
    }
}
