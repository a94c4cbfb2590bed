"""A binary classifier for a table, written as PyTorch tutorials are."""

import numpy as np
import torch
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from torch import nn
from torch.utils.data import DataLoader, Dataset

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"


class Table(Dataset):
    def __init__(self, features, labels):
        self.features = features
        self.labels = torch.FloatTensor(labels).reshape(-1, 1)

    def __len__(self):
        return len(self.labels)

    def __getitem__(self, idx):
        return self.features[idx], self.labels[idx]


def init_weights(m):
    if isinstance(m, nn.Linear):
        nn.init.xavier_uniform_(m.weight)
        m.bias.data.fill_(0.01)


X, y = load_breast_cancer(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.25, random_state=0)
X_train, X_test = torch.tensor(X_train, dtype=torch.float32), torch.Tensor(X_test)
mean, std = X_train.mean(dim=0), X_train.std(dim=0)
train_set, test_set = Table((X_train - mean) / std, y_train), Table((X_test - mean) / std, y_test)
loader = DataLoader(train_set, batch_size=32, shuffle=True, drop_last=True)

model = nn.Sequential(
    nn.Linear(X.shape[1], 32), nn.BatchNorm1d(32), nn.ReLU(inplace=True), nn.Dropout(p=0.2), nn.Linear(32, 1)
).to(device)
model.apply(init_weights)
print(model)
print(sum(p.numel() for p in model.parameters() if p.requires_grad), "parameters")

criterion = nn.BCEWithLogitsLoss(pos_weight=torch.tensor([0.8]))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2, weight_decay=1e-2)
scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, "min", factor=0.5, patience=1)

for epoch in range(10):
    model.train()
    losses = []
    for features, labels in loader:
        loss = criterion(model(features.to(device)), labels.to(device))
        optimizer.zero_grad(set_to_none=True)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), max_norm=1.0)
        optimizer.step()
        losses.append(loss.detach().cpu().numpy())
    model.eval()
    with torch.inference_mode():
        logits = model(test_set.features.to(device)).cpu()
        test_loss = criterion(logits, test_set.labels)
    scheduler.step(test_loss)
    print(f"{epoch}: loss {np.mean(losses):.4f}, test {test_loss:.4f}, lr {optimizer.param_groups[0]['lr']}")

probabilities = torch.sigmoid(logits)
print("area under the curve", roc_auc_score(y_test, probabilities.squeeze().numpy()))
print(f"accuracy {(probabilities.round() == test_set.labels).type(torch.float).mean():.4f}")
