//! The shape of nested lists, found as their items are read.

/// The shape of a list whose items all have one shape.
#[derive(Default)]
pub struct Stack {
    len: usize,
    item: Vec<usize>,
}

impl Stack {
    pub fn len(&self) -> usize {
        self.len
    }

    /// Adds an item of the shape `item`, which is empty for a number.
    pub fn push(&mut self, item: Vec<usize>) -> Result<(), String> {
        if self.len > 0 && item != self.item {
            return Err(format!(
                "the rows differ in length: item {} has shape {item:?} after items of shape {:?}",
                self.len, self.item
            ));
        }
        *self = Self {
            len: self.len + 1,
            item,
        };
        Ok(())
    }

    pub fn dims(mut self) -> Vec<usize> {
        self.item.insert(0, self.len);
        self.item
    }

    /// The shape of a file's arrays: that of a lone one, or of several stacked.
    pub fn dims_of_file(self) -> Vec<usize> {
        match self.len {
            1 => self.item,
            _ => self.dims(),
        }
    }
}
